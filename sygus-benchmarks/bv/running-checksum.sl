; expect: solution
; A checksum and a balance move in opposite directions modulo 2^16.
(set-logic BV)
(synth-inv inv ((balance (_ BitVec 16)) (checksum (_ BitVec 16))))
(define-fun pre ((balance (_ BitVec 16)) (checksum (_ BitVec 16))) Bool
  (and (= balance #x0000) (= checksum #xbeef)))
(define-fun trans ((balance (_ BitVec 16)) (checksum (_ BitVec 16))
                   (balance! (_ BitVec 16)) (checksum! (_ BitVec 16))) Bool
  (= (bvsub balance! balance) (bvsub checksum checksum!)))
(define-fun post ((balance (_ BitVec 16)) (checksum (_ BitVec 16))) Bool
  (=> (= balance #x0000) (= checksum #xbeef)))
(inv-constraint inv pre trans post)
(check-synth)
