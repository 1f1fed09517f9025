description: Kaplan-Meier in each arm
_target_: simstudy.methods.average.kaplan_meier.KaplanMeier
