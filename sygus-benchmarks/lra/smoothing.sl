; expect: solution
; A moving average of readings between -1 and 1, and its delayed copy, stay in that range.
(set-logic LRA)
(synth-inv inv ((reading Real) (average Real) (shown Real)))
(define-fun pre ((reading Real) (average Real) (shown Real)) Bool
  (and (= reading 0.0) (= average 0.0) (= shown 0.0)))
(define-fun trans ((reading Real) (average Real) (shown Real) (reading! Real) (average! Real) (shown! Real)) Bool
  (and (<= (- 1.0) reading! 1.0) (= average! (+ (* 0.75 average) (* 0.25 reading))) (= shown! average)))
(define-fun post ((reading Real) (average Real) (shown Real)) Bool
  (<= (- 1.0) shown 1.0))
(inv-constraint inv pre trans post)
(check-synth)
