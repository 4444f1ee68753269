; expect: solution
; Wages are paid from a budget for a fixed number of weeks, and use it up exactly.
(set-logic NIA)
(synth-inv inv ((weeks Int) (wage Int) (reserve Int) (budget Int)))
(define-fun pre ((weeks Int) (wage Int) (reserve Int) (budget Int)) Bool
  (and (>= weeks 0) (= budget (+ reserve (* weeks wage)))))
(define-fun trans ((weeks Int) (wage Int) (reserve Int) (budget Int)
                   (weeks! Int) (wage! Int) (reserve! Int) (budget! Int)) Bool
  (and (> weeks 0) (= weeks! (- weeks 1)) (= budget! (- budget wage)) (= wage! wage) (= reserve! reserve)))
(define-fun post ((weeks Int) (wage Int) (reserve Int) (budget Int)) Bool
  (=> (<= weeks 0) (= budget reserve)))
(inv-constraint inv pre trans post)
(check-synth)
