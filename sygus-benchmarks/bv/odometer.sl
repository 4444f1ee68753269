; expect: infeasible
; A 6-bit odometer wraps, and then shows less than the trip meter that was started later.
(set-logic BV)
(synth-inv inv ((total (_ BitVec 6)) (trip (_ BitVec 6))))
(define-fun pre ((total (_ BitVec 6)) (trip (_ BitVec 6))) Bool
  (and (= total #b110000) (= trip #b000000)))
(define-fun trans ((total (_ BitVec 6)) (trip (_ BitVec 6)) (total! (_ BitVec 6)) (trip! (_ BitVec 6))) Bool
  (and (= total! (bvadd total #b000011)) (= trip! (bvadd trip #b000011))))
(define-fun post ((total (_ BitVec 6)) (trip (_ BitVec 6))) Bool
  (bvuge total trip))
(inv-constraint inv pre trans post)
(check-synth)
