; expect: solution
; A clause with two predicates in its body: a hanging mobile has one more weight than it has bars.
(set-logic CHC_LIA)
(synth-fun mobile ((bars Int) (weights Int)) Bool)
(chc-constraint ((b Int) (w Int)) (and (= b 0) (= w 1)) (mobile b w))
(chc-constraint ((b1 Int) (w1 Int) (b2 Int) (w2 Int))
  (and (mobile b1 w1) (mobile b2 w2))
  (mobile (+ b1 b2 1) (+ w1 w2)))
(chc-constraint ((b Int) (w Int)) (and (mobile b w) (not (= w (+ b 1)))) false)
(check-synth)
