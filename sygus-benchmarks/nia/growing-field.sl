; expect: solution
; A field grows by a strip along either side, and its fenced area is tracked by additions alone.
(set-logic NIA)
(synth-inv inv ((length Int) (breadth Int) (area Int)))
(define-fun pre ((length Int) (breadth Int) (area Int)) Bool
  (and (= length 1) (= breadth 1) (= area 1)))
(define-fun trans ((length Int) (breadth Int) (area Int) (length! Int) (breadth! Int) (area! Int)) Bool
  (or (and (= length! (+ length 1)) (= breadth! breadth) (= area! (+ area breadth)))
      (and (= length! length) (= breadth! (+ breadth 1)) (= area! (+ area length)))))
(define-fun post ((length Int) (breadth Int) (area Int)) Bool
  (=> (= length breadth) (= area (* length length))))
(inv-constraint inv pre trans post)
(check-synth)
