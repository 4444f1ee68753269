; expect: solution
; The grammar has no product and no constant, so doubling must be a sum.
(set-logic LIA)
(synth-inv inv ((frames Int) (wheels Int))
  ((B Bool) (I Int))
  ((B Bool ((= I I) (or B B)))
   (I Int ((Variable Int) (+ I I)))))
(define-fun pre ((frames Int) (wheels Int)) Bool
  (and (= frames 0) (= wheels 0)))
(define-fun trans ((frames Int) (wheels Int) (frames! Int) (wheels! Int)) Bool
  (and (= frames! (+ frames 1)) (= wheels! (+ wheels 2))))
(define-fun post ((frames Int) (wheels Int)) Bool
  (=> (= frames 5) (= wheels 10)))
(inv-constraint inv pre trans post)
(check-synth)
