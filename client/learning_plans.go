package client

import (
	"context"
	"iter"

	"github.com/waqargo/waqar-go/internal/domain"
)

// LearningPlans reads learning plans, which v1 of the API cannot write.
type LearningPlans struct{ client *Client }

// Get reads a plan.
func (s LearningPlans) Get(ctx context.Context, id ID) (LearningPlan, error) {
	return domain.Decode[LearningPlan](s.client.domain.GetLearningPlan(ctx, id))
}

// All yields the plans.
func (s LearningPlans) All(ctx context.Context) iter.Seq2[LearningPlan, error] {
	return domain.DecodeAll[LearningPlan](s.client.domain.ListLearningPlans(ctx))
}
