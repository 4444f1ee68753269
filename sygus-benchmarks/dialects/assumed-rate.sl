; expect: solution
; SyGuS 2.1: an assumption about an input, set-feature, and quoted symbols.
(set-logic LIA)
(set-feature :fwd-decls true)
(synth-fun |meter holds| ((|units used| Int) (bill Int)) Bool)
(declare-var |units used| Int)
(declare-var bill Int)
(declare-var rate Int)
(assume (>= rate 2))
(constraint (|meter holds| 0 5))
(constraint (=> (|meter holds| |units used| bill) (|meter holds| (+ |units used| 1) (+ bill rate))))
(constraint (=> (and (|meter holds| |units used| bill) (>= |units used| 10)) (>= bill 25)))
(check-synth)
