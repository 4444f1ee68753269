; expect: solution
; A point is turned and mirrored about the origin, so it stays on its circle.
(set-logic NIA)
(synth-inv inv ((x Int) (y Int) (radius Int)))
(define-fun pre ((x Int) (y Int) (radius Int)) Bool
  (and (= x radius) (= y 0)))
(define-fun trans ((x Int) (y Int) (radius Int) (x! Int) (y! Int) (radius! Int)) Bool
  (and (= radius! radius) (or (and (= x! (- y)) (= y! x)) (and (= x! y) (= y! x)))))
(define-fun post ((x Int) (y Int) (radius Int)) Bool
  (<= (* x x) (* radius radius)))
(inv-constraint inv pre trans post)
(check-synth)
