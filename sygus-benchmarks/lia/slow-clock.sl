; expect: infeasible
; A clock loses a second every tick; it is a day behind only after 86,400 steps.
(set-logic LIA)
(synth-inv inv ((actual Int) (shown Int)))
(define-fun pre ((actual Int) (shown Int)) Bool
  (and (= actual 0) (= shown 0)))
(define-fun trans ((actual Int) (shown Int) (actual! Int) (shown! Int)) Bool
  (and (= actual! (+ actual 60)) (= shown! (+ shown 59))))
(define-fun post ((actual Int) (shown Int)) Bool
  (< (- actual shown) 86400))
(inv-constraint inv pre trans post)
(check-synth)
