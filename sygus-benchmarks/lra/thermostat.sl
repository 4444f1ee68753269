; expect: solution
; The heater switches one step late, so the room stays within a margin of the set points.
(set-logic LRA)
(synth-inv inv ((degrees Real) (heating Bool)))
(define-fun pre ((degrees Real) (heating Bool)) Bool
  (and (= degrees 19.0) heating))
(define-fun trans ((degrees Real) (heating Bool) (degrees! Real) (heating! Bool)) Bool
  (and (= degrees! (ite heating (+ degrees 0.3) (- degrees 0.2)))
       (= heating! (ite heating (< degrees 21.0) (<= degrees 18.0)))))
(define-fun post ((degrees Real) (heating Bool)) Bool
  (<= 17.5 degrees 21.7))
(inv-constraint inv pre trans post)
(check-synth)
