; expect: solution
; A sender runs at most a window ahead of the acknowledgements, so the receiver never falls further behind.
(set-logic LIA)
(synth-inv inv ((sent Int) (received Int) (acked Int) (window Int)))
(define-fun pre ((sent Int) (received Int) (acked Int) (window Int)) Bool
  (and (> window 0) (= sent 0) (= received 0) (= acked 0)))
(define-fun trans ((sent Int) (received Int) (acked Int) (window Int)
                   (sent! Int) (received! Int) (acked! Int) (window! Int)) Bool
  (and (= window! window)
       (or (and (< sent (+ acked window)) (= sent! (+ sent 1)) (= received! received) (= acked! acked))
           (and (< received sent) (= sent! sent) (= received! (+ received 1)) (= acked! acked))
           (and (<= acked acked! received) (= sent! sent) (= received! received)))))
(define-fun post ((sent Int) (received Int) (acked Int) (window Int)) Bool
  (<= (- sent received) window))
(inv-constraint inv pre trans post)
(check-synth)
