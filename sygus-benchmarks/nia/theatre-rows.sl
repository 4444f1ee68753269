; expect: solution
; Each row has three seats more than the one before; the total is quadratic in the rows.
(set-logic NIA)
(synth-inv inv ((rows Int) (width Int) (seats Int)))
(define-fun pre ((rows Int) (width Int) (seats Int)) Bool
  (and (= rows 0) (= width 8) (= seats 0)))
(define-fun trans ((rows Int) (width Int) (seats Int) (rows! Int) (width! Int) (seats! Int)) Bool
  (and (= rows! (+ rows 1)) (= width! (+ width 3)) (= seats! (+ seats width))))
(define-fun post ((rows Int) (width Int) (seats Int)) Bool
  (= (* 2 seats) (* rows (+ width 5))))
(inv-constraint inv pre trans post)
(check-synth)
