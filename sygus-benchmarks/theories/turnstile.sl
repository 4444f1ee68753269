; expect: solution
; A datatype: a turnstile lets no more people through than it has taken coins.
(set-logic ALL)
(declare-datatype Arm ((locked) (free)))
(synth-inv inv ((arm Arm) (coins Int) (people Int)))
(define-fun pre ((arm Arm) (coins Int) (people Int)) Bool
  (and (= arm locked) (= coins 0) (= people 0)))
(define-fun trans ((arm Arm) (coins Int) (people Int) (arm! Arm) (coins! Int) (people! Int)) Bool
  (or (and (= arm! free) (= coins! (+ coins 1)) (= people! people))
      (and (= arm free) (= arm! locked) (= coins! coins) (= people! (+ people 1)))))
(define-fun post ((arm Arm) (coins Int) (people Int)) Bool
  (<= people coins))
(inv-constraint inv pre trans post)
(check-synth)
