; expect: infeasible
; Weed that squares its cover outgrows a pond of a million in a few days.
(set-logic NIA)
(synth-inv inv ((cover Int)))
(define-fun pre ((cover Int)) Bool
  (= cover 2))
(define-fun trans ((cover Int) (cover! Int)) Bool
  (= cover! (* cover cover)))
(define-fun post ((cover Int)) Bool
  (< cover 1000000))
(inv-constraint inv pre trans post)
(check-synth)
