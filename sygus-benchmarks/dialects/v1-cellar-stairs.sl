; expect: solution
; SyGuS 1.0: declare-primed-var, negative literals and a typed let.
(set-logic LIA)
(synth-inv inv ((storey Int) (steps Int)))
(declare-primed-var storey Int)
(declare-primed-var steps Int)
(define-fun pre ((storey Int) (steps Int)) Bool
  (and (= storey -2) (= steps 0)))
(define-fun trans ((storey Int) (steps Int) (storey! Int) (steps! Int)) Bool
  (let ((flight Int 13)) (and (= storey! (+ storey 1)) (= steps! (+ steps flight)))))
(define-fun post ((storey Int) (steps Int)) Bool
  (=> (= storey 0) (= steps 26)))
(inv-constraint inv pre trans post)
(check-synth)
