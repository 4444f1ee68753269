; expect: solution
; Free-running 8-bit indices wrap round, yet they meet only when the buffer is empty.
(set-logic BV)
(synth-inv inv ((head (_ BitVec 8)) (tail (_ BitVec 8)) (held (_ BitVec 8))))
(define-fun pre ((head (_ BitVec 8)) (tail (_ BitVec 8)) (held (_ BitVec 8))) Bool
  (and (= head tail) (= held #x00)))
(define-fun trans ((head (_ BitVec 8)) (tail (_ BitVec 8)) (held (_ BitVec 8))
                   (head! (_ BitVec 8)) (tail! (_ BitVec 8)) (held! (_ BitVec 8))) Bool
  (or (and (bvult held #x10) (= head! (bvadd head #x01)) (= tail! tail) (= held! (bvadd held #x01)))
      (and (bvugt held #x00) (= head! head) (= tail! (bvadd tail #x01)) (= held! (bvsub held #x01)))))
(define-fun post ((head (_ BitVec 8)) (tail (_ BitVec 8)) (held (_ BitVec 8))) Bool
  (=> (= head tail) (= held #x00)))
(inv-constraint inv pre trans post)
(check-synth)
