; expect: solution
; Boolean modes: a gate opens only at its own water level, so the two are never open together.
(set-logic LIA)
(synth-inv inv ((level Int) (upper Bool) (lower Bool)))
(define-fun pre ((level Int) (upper Bool) (lower Bool)) Bool
  (and (= level 0) (not upper) lower))
(define-fun trans ((level Int) (upper Bool) (lower Bool) (level! Int) (upper! Bool) (lower! Bool)) Bool
  (or (and (not upper) (not lower) (not upper!) (not lower!) (<= 0 level! 9) (<= (- level 1) level! (+ level 1)))
      (and (= level! level) (= lower! lower) (=> upper! (= level 9)))
      (and (= level! level) (= upper! upper) (=> lower! (= level 0)))))
(define-fun post ((level Int) (upper Bool) (lower Bool)) Bool
  (not (and upper lower)))
(inv-constraint inv pre trans post)
(check-synth)
