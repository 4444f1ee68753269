; expect: infeasible
; A cancelled order can be cancelled again, and is refunded each time.
(set-logic CHC_LIA)
(synth-fun placed ((price Int) (till Int)) Bool)
(synth-fun cancelled ((price Int) (till Int)) Bool)
(chc-constraint ((p Int)) (> p 0) (placed p p))
(chc-constraint ((p Int) (t Int)) (placed p t) (cancelled p (- t p)))
(chc-constraint ((p Int) (t Int)) (cancelled p t) (cancelled p (- t p)))
(chc-constraint ((p Int) (t Int)) (and (cancelled p t) (< t 0)) false)
(check-synth)
