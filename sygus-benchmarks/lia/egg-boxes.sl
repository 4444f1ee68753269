; expect: solution
; Eggs are packed six to a box; once none is loose, the count is six times the boxes.
(set-logic LIA)
(synth-inv inv ((laid Int) (loose Int) (boxes Int)))
(define-fun pre ((laid Int) (loose Int) (boxes Int)) Bool
  (and (= laid 0) (= loose 0) (= boxes 0)))
(define-fun trans ((laid Int) (loose Int) (boxes Int) (laid! Int) (loose! Int) (boxes! Int)) Bool
  (and (= laid! (+ laid 1))
       (ite (= loose 5) (and (= loose! 0) (= boxes! (+ boxes 1))) (and (= loose! (+ loose 1)) (= boxes! boxes)))))
(define-fun post ((laid Int) (loose Int) (boxes Int)) Bool
  (=> (= loose 0) (= laid (* 6 boxes))))
(inv-constraint inv pre trans post)
(check-synth)
