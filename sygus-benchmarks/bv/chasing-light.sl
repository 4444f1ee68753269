; expect: solution
; One lit lamp rotates round five, a width that is not a whole number of hex digits.
(set-logic BV)
(synth-inv inv ((lamps (_ BitVec 5))))
(define-fun pre ((lamps (_ BitVec 5))) Bool
  (= lamps #b00001))
(define-fun trans ((lamps (_ BitVec 5)) (lamps! (_ BitVec 5))) Bool
  (= lamps! (bvor (bvshl lamps #b00001) (bvlshr lamps #b00100))))
(define-fun post ((lamps (_ BitVec 5))) Bool
  (not (= lamps #b00011)))
(inv-constraint inv pre trans post)
(check-synth)
