; expect: solution
; SyGuS 1.0: the sort (BitVec 4), a sort alias and plain constraints.
(set-logic BV)
(define-sort Nibble (BitVec 4))
(synth-fun inv ((port Nibble) (shadow Nibble)) Bool)
(declare-var port Nibble)
(declare-var shadow Nibble)
(declare-var mask Nibble)
(constraint (inv #x0 #xf))
(constraint (=> (inv port shadow) (inv (bvxor port mask) (bvxor shadow mask))))
(constraint (=> (inv port shadow) (= (bvand port shadow) #x0)))
(check-synth)
