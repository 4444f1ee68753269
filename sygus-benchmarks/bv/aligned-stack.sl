; expect: solution
; Frames are multiples of 16 bytes, so the stack pointer never lands on an odd slot.
(set-logic BV)
(synth-inv inv ((pointer (_ BitVec 32))))
(define-fun pre ((pointer (_ BitVec 32))) Bool
  (= pointer #x7fff0000))
(define-fun trans ((pointer (_ BitVec 32)) (pointer! (_ BitVec 32))) Bool
  (or (= pointer! (bvsub pointer #x00000030)) (= pointer! (bvadd pointer #x00000010))))
(define-fun post ((pointer (_ BitVec 32))) Bool
  (not (= pointer #x00000008)))
(inv-constraint inv pre trans post)
(check-synth)
