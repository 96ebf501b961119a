_target_: research.linear_model
d: 10
n: 1000
standardised: false
