package decision

// disagreement is a serving replica that answers unlike others.
type disagreement struct {
	pod *pod
	how string
}

func (s *Service) disagree(p *pod, how string) {
	s.disagreements = append(s.disagreements, disagreement{p, how})
}

// reportDisagreements tells of the differences for which the rules have closed no gate.
func (s *Service) reportDisagreements() {
	for _, one := range s.disagreements {
		p := one.pod
		if !p.serving {
			continue
		}
		if s.report.Disagreement == "" {
			s.report.Disagreement = "pod " + p.Pod.Name + ": " + one.how
		}
		if p.To.Disagrees {
			continue
		}
		if p.To.Disagrees = true; p.passes() {
			p.To.Message = "it passes, but answers unlike other replicas: " + one.how
		}
	}
}
