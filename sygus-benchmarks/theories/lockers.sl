; expect: solution
; An array: only lockers above 0 are handed out, so locker 0 stays empty.
(set-logic ALL)
(define-sort Lockers () (Array Int Int))
(synth-inv inv ((lockers Lockers) (next Int)))
(define-fun pre ((lockers Lockers) (next Int)) Bool
  (and (= (select lockers 0) 0) (= next 1)))
(define-fun trans ((lockers Lockers) (next Int) (lockers! Lockers) (next! Int)) Bool
  (and (= lockers! (store lockers next 1)) (= next! (+ next 1))))
(define-fun post ((lockers Lockers) (next Int)) Bool
  (= (select lockers 0) 0))
(inv-constraint inv pre trans post)
(check-synth)
