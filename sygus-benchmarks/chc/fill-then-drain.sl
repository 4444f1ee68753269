; expect: solution
; Two loops in a row, one predicate each: a cistern filled by threes is drained by ones.
(set-logic CHC_LIA)
(synth-fun filling ((buckets Int) (litres Int)) Bool)
(synth-fun draining ((buckets Int) (litres Int) (cups Int)) Bool)
(chc-constraint ((b Int) (l Int)) (and (= b 0) (= l 0)) (filling b l))
(chc-constraint ((b Int) (l Int)) (filling b l) (filling (+ b 1) (+ l 3)))
(chc-constraint ((b Int) (l Int)) (filling b l) (draining b l 0))
(chc-constraint ((b Int) (l Int) (c Int)) (and (draining b l c) (> l 0)) (draining b (- l 1) (+ c 1)))
(chc-constraint ((b Int) (l Int) (c Int)) (and (draining b l c) (= l 0) (not (= c (* 3 b)))) false)
(check-synth)
