; expect: infeasible
; Half of each dose remains at the next, so the level passes 1.9 on its way to 2.
(set-logic LRA)
(synth-inv inv ((level Real)))
(define-fun pre ((level Real)) Bool
  (= level 0.0))
(define-fun trans ((level Real) (level! Real)) Bool
  (= level! (+ (* 0.5 level) 1.0)))
(define-fun post ((level Real)) Bool
  (<= level 1.9))
(inv-constraint inv pre trans post)
(check-synth)
