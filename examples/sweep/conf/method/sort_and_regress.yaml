_target_: research.sort_and_regress
threshold: 0.3
