description: Recommended for individual effects, smooth models stacked with aft_bcf; not from the paper
_target_: simstudy.methods.learners.stack.method.Stack
