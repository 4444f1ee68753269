; expect: solution
; A kiln heats for 400 minutes, then cools at half the rate; two phases, each with its own equation.
(set-logic LIA)
(synth-inv inv ((minute Int) (heat Int)))
(define-fun pre ((minute Int) (heat Int)) Bool
  (and (= minute 0) (= heat 20)))
(define-fun trans ((minute Int) (heat Int) (minute! Int) (heat! Int)) Bool
  (and (< minute 1200) (= minute! (+ minute 1)) (= heat! (ite (< minute 400) (+ heat 2) (- heat 1)))))
(define-fun post ((minute Int) (heat Int)) Bool
  (=> (= minute 1200) (= heat 20)))
(inv-constraint inv pre trans post)
(check-synth)
