; expect: solution
; All three conditions in one negated disjunction, as model checkers write them.
(set-logic LIA)
(synth-fun inv ((inside Int) (tickets Int)) Bool)
(declare-var inside Int)
(declare-var tickets Int)
(constraint
  (not (or (not (inv 0 40))
           (and (inv inside tickets) (> tickets 0) (not (inv (+ inside 1) (- tickets 1))))
           (and (inv inside tickets) (> inside 40)))))
(check-synth)
