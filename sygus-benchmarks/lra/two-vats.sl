; expect: solution
; Any amount is poured either way between two vats; neither ever holds more than 7.5.
(set-logic LRA)
(synth-inv inv ((left Real) (right Real)))
(define-fun pre ((left Real) (right Real)) Bool
  (and (= left 5.25) (= right 2.25)))
(define-fun trans ((left Real) (right Real) (left! Real) (right! Real)) Bool
  (and (>= left! 0.0) (>= right! 0.0) (= (- left! left) (- right right!))))
(define-fun post ((left Real) (right Real)) Bool
  (and (<= left 7.5) (<= right 7.5)))
(inv-constraint inv pre trans post)
(check-synth)
