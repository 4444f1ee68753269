; expect: solution
; An unknown that returns a number: clamp a value between two bounds.
(set-logic LIA)
(synth-fun clamp ((value Int) (low Int) (high Int)) Int
  ((I Int) (B Bool))
  ((I Int (value low high (ite B I I)))
   (B Bool ((<= I I)))))
(declare-var value Int)
(declare-var low Int)
(declare-var high Int)
(assume (<= low high))
(constraint (=> (< value low) (= (clamp value low high) low)))
(constraint (=> (> value high) (= (clamp value low high) high)))
(constraint (=> (<= low value high) (= (clamp value low high) value)))
(check-synth)
