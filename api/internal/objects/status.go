package objects

// A State is what is known of an object. Only Clean makes it safe to serve.
type State string

// The states.
const (
	Clean    State = "clean"
	Infected State = "infected"
	// Skipped is for an object that is too large, or of which clamd could not open a part.
	Skipped State = "skipped"
	// Failed says that clamd read the object, and reached no verdict.
	Failed      State = "failed"
	Denied      State = "denied"
	Pending     State = "pending"
	Gone        State = "gone"
	Unavailable State = "unavailable"
)

func (s State) isVerdict() bool { return s == Clean || s == Infected }

// A Reason says why an object was skipped, or why a store's objects cannot be scanned.
type Reason string

// The reasons for [Skipped].
const (
	TooLarge          Reason = "too_large"
	PasswordProtected Reason = "password_protected"
	UnsupportedFormat Reason = "unsupported_format"
)

// The reasons for [Unavailable].
const (
	NotRequested   Reason = "not_requested"
	NotGranted     Reason = "not_granted"
	Encrypted      Reason = "encrypted"
	NotEnabled     Reason = "not_enabled"
	Disabled       Reason = "disabled"
	NoEngine       Reason = "no_engine"
	NoCallbackKeys Reason = "callbacks_not_configured"
)

var sentences = map[Reason]string{
	TooLarge:          "The object is over the size limit.",
	PasswordProtected: "The object, or a file in it, is encrypted, so the virus scanner could not open it.",
	UnsupportedFormat: "The object, or a file in it, is packed in a format that the virus scanner cannot open, such as RAR.",

	NotRequested:   "This app has no store.",
	NotGranted:     "This app's store is not granted for scanning: its configuration lacks scan = true.",
	Encrypted:      "This app's store is marked as encrypted by its client, so a scan could find nothing.",
	NotEnabled:     "Object scanning is not set up in this deployment: the API has no LAZARET_TAG_SECRET.",
	Disabled:       "Object scanning is switched off.",
	NoEngine:       "The virus scanner is not ready. The object is queued, and will be scanned when it is.",
	NoCallbackKeys: "A callback was asked for, and this app has no callback key.",
}

// A Status is what an app is told.
type Status struct {
	State State  `json:"state"`
	ETag  string `json:"etag,omitempty"`
	// Recorded is given for a verdict, and says whether it is in the object's tags.
	Recorded  *bool  `json:"recorded,omitempty"`
	Engine    string `json:"engine,omitempty"`
	Signature string `json:"signature,omitempty"`
	Reason    Reason `json:"reason,omitempty"`
	Error     string `json:"error,omitempty"`
}

func unavailable(reason Reason) Status {
	return Status{State: Unavailable, Reason: reason, Error: sentences[reason]}
}

func (s Status) recorded() bool { return s.Recorded != nil && *s.Recorded }
