; expect: infeasible
; The guard counts one place for a van, which takes two, so the deck can be overfilled.
(set-logic LIA)
(synth-inv inv ((used Int)))
(define-fun pre ((used Int)) Bool
  (= used 0))
(define-fun trans ((used Int) (used! Int)) Bool
  (and (< used 9) (or (= used! (+ used 1)) (= used! (+ used 2)))))
(define-fun post ((used Int)) Bool
  (<= used 9))
(inv-constraint inv pre trans post)
(check-synth)
