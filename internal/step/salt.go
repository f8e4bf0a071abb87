package step

import (
	"time"

	"github.com/holdfast-vm/holdfast/fleet"
)

// A Salt job takes two steps: one that submits it under an id that the
// workflow chose, and one that awaits its result.
var (
	// LoginToSalt makes sure that the master accepts the worker's login.
	LoginToSalt = Step[None, None]{Name: "LoginToSalt"}
	// SubmitSaltJob submits a caller's function.
	SubmitSaltJob = Step[SaltSubmission[SaltCall], SaltReceipt]{Name: "SubmitSaltJob"}
	// AwaitSaltJob awaits a caller's function, and seals what it returned.
	AwaitSaltJob = Step[SaltPoll, *SaltReturn]{Name: "AwaitSaltJob"}
	// ProbeSaltJob asks the minion whether it is running a job.
	ProbeSaltJob = Step[SaltTicket, SaltProbe]{Name: "ProbeSaltJob"}

	// AcceptMinionKey awaits a minion's key, and accepts it if it has the fingerprint.
	AcceptMinionKey = Step[MinionKey, None]{Name: "AcceptMinionKey"}
	// DeleteMinionKey deletes a minion's key if it has the fingerprint.
	DeleteMinionKey = Step[MinionKey, None]{Name: "DeleteMinionKey"}
)

// SaltTicket identifies a job on a minion.
type SaltTicket struct {
	JID    string `json:"jid"`
	Minion string `json:"minion"`
}

// SaltSubmission asks for work to be published under a job id.
type SaltSubmission[Work any] struct {
	SaltTicket
	// Repeatable work is sent again without first asking whether it arrived.
	Repeatable bool `json:"repeatable,omitempty"`
	Work       Work `json:"work"`
}

// SaltReceipt is the master's answer to a submission.
type SaltReceipt struct {
	// NoMinion is set when the master has no accepted key for the id.
	NoMinion bool `json:"no_minion,omitempty"`
}

// SaltCall is a function with its arguments.
type SaltCall struct {
	Function string                       `json:"function"`
	Args     []fleet.SecretValue          `json:"args,omitempty"`
	Kwargs   map[string]fleet.SecretValue `json:"kwargs,omitempty"`
}

// SaltPoll asks for a job's result. The step gives nil when there is none in time.
type SaltPoll struct {
	SaltTicket
	For time.Duration `json:"for"`
}

// SaltReturn is the result of a caller's function.
type SaltReturn struct {
	Outcome fleet.SaltOutcome `json:"outcome"`
	Retcode int               `json:"retcode"`
	Value   fleet.SecretValue `json:"value,omitzero"`
	Cause   fleet.Secret      `json:"cause,omitzero"`
	// TooLarge is set when the value is left out.
	TooLarge bool `json:"too_large,omitempty"`
}

// SaltProbe is what a minion says of a job.
type SaltProbe struct {
	Answered bool `json:"answered"`
	Running  bool `json:"running"`
}

// MinionKey is the key that was seeded into a VM.
type MinionKey struct {
	Minion      string `json:"minion"`
	Fingerprint string `json:"fingerprint"`
	// Patience is how long the minion has to present the key.
	Patience time.Duration `json:"patience,omitempty"`
}
