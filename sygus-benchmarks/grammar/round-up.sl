; expect: solution
; An unknown that returns a bit-vector: round an address up to a multiple of four.
(set-logic BV)
(synth-fun round-up ((address (_ BitVec 8))) (_ BitVec 8)
  ((W (_ BitVec 8)))
  ((W (_ BitVec 8) (address #x03 (bvadd W W) (bvand W W) (bvnot W)))))
(declare-var address (_ BitVec 8))
(constraint (= (bvurem (round-up address) #x04) #x00))
(constraint (bvult (bvsub (round-up address) address) #x04))
(check-synth)
