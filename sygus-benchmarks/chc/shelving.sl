; expect: solution
; Nested loops: every shelf takes at least one jar, so there are no fewer jars than shelves.
(set-logic CHC_LIA)
(synth-fun outer ((shelves Int) (jars Int)) Bool)
(synth-fun inner ((shelves Int) (jars Int) (row Int)) Bool)
(chc-constraint ((s Int) (j Int)) (and (= s 0) (= j 0)) (outer s j))
(chc-constraint ((s Int) (j Int)) (outer s j) (inner s j 0))
(chc-constraint ((s Int) (j Int) (r Int)) (and (inner s j r) (< r 12)) (inner s (+ j 1) (+ r 1)))
(chc-constraint ((s Int) (j Int) (r Int)) (and (inner s j r) (> r 0)) (outer (+ s 1) j))
(chc-constraint ((s Int) (j Int)) (and (outer s j) (< j s)) false)
(check-synth)
