; expect: solution
; A signed volume is raised and lowered between stops, and stays clear of the overflow.
(set-logic BV)
(synth-inv inv ((volume (_ BitVec 8))))
(define-fun pre ((volume (_ BitVec 8))) Bool
  (= volume #x00))
(define-fun trans ((volume (_ BitVec 8)) (volume! (_ BitVec 8))) Bool
  (or (and (bvslt volume #x64) (= volume! (bvadd volume #x07)))
      (and (bvsgt volume #x9c) (= volume! (bvsub volume #x05)))))
(define-fun post ((volume (_ BitVec 8))) Bool
  (not (= volume #x7f)))
(inv-constraint inv pre trans post)
(check-synth)
