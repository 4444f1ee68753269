; expect: solution
; Stamps of 14 and 21 are added and removed; their value is never 100.
(set-logic LIA)
(synth-inv inv ((value Int)))
(define-fun pre ((value Int)) Bool
  (= value 0))
(define-fun trans ((value Int) (value! Int)) Bool
  (or (= value! (+ value 14)) (= value! (+ value 21)) (= value! (- value 14))))
(define-fun post ((value Int)) Bool
  (not (= value 100)))
(inv-constraint inv pre trans post)
(check-synth)
