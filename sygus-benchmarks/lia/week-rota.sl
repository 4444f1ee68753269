; expect: solution
; A rota is walked backwards a fortnight at a time; `mod` of a negative day still names the weekday.
(set-logic LIA)
(synth-inv inv ((day Int) (weekday Int)))
(define-fun pre ((day Int) (weekday Int)) Bool
  (and (= day 3) (= weekday 3)))
(define-fun trans ((day Int) (weekday Int) (day! Int) (weekday! Int)) Bool
  (and (= day! (- day 14)) (= weekday! (mod day! 7))))
(define-fun post ((day Int) (weekday Int)) Bool
  (= weekday 3))
(inv-constraint inv pre trans post)
(check-synth)
