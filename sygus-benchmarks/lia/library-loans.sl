; expect: solution
; Books move between the shelf, readers and the bindery; the shelf never holds more than the stock.
(set-logic LIA)
(synth-inv inv ((shelf Int) (lent Int) (bindery Int) (stock Int)))
(define-fun pre ((shelf Int) (lent Int) (bindery Int) (stock Int)) Bool
  (and (>= stock 0) (= shelf stock) (= lent 0) (= bindery 0)))
(define-fun trans ((shelf Int) (lent Int) (bindery Int) (stock Int)
                   (shelf! Int) (lent! Int) (bindery! Int) (stock! Int)) Bool
  (and (= stock! stock)
       (or (and (> shelf 0) (= shelf! (- shelf 1)) (= lent! (+ lent 1)) (= bindery! bindery))
           (and (> lent 0) (= shelf! shelf) (= lent! (- lent 1)) (= bindery! (+ bindery 1)))
           (and (> bindery 0) (= shelf! (+ shelf 1)) (= lent! lent) (= bindery! (- bindery 1))))))
(define-fun post ((shelf Int) (lent Int) (bindery Int) (stock Int)) Bool
  (<= shelf stock))
(inv-constraint inv pre trans post)
(check-synth)
