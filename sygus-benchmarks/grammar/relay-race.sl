; expect: solution
; The grammar has only strict comparisons and `not`, so "at most" must be spelt with them.
(set-logic LIA)
(synth-inv inv ((first Int) (second Int))
  ((B Bool) (I Int))
  ((B Bool ((< I I) (not B) (and B B)))
   (I Int (first second 0))))
(define-fun pre ((first Int) (second Int)) Bool
  (and (= first 0) (= second 0)))
(define-fun trans ((first Int) (second Int) (first! Int) (second! Int)) Bool
  (or (and (= first! (+ first 1)) (= second! second)) (and (< second first) (= first! first) (= second! (+ second 1)))))
(define-fun post ((first Int) (second Int)) Bool
  (=> (= first 0) (<= second 0)))
(inv-constraint inv pre trans post)
(check-synth)
