package client_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/client"
)

func ExampleProposals_Propose() {
	proposals := client.Proposals{URL: os.Getenv("LAZARET_URL"), SubmitToken: os.Getenv("LAZARET_SUBMIT_TOKEN")}
	file, err := os.Open("invoice.pdf")
	if err != nil {
		log.Fatal(err)
	}
	submission := client.Submission{Subject: "order-17", Proposer: "user-4", Key: rand.Text(), Wait: 15 * time.Second}
	proposal, err := proposals.Propose(context.Background(), submission, file) // This closes the file.
	switch {
	case err != nil:
		log.Fatal(err)
	case proposal.State == client.ProposalApproved: // The app's policy has auto_approve.
		fmt.Println("It is published at /v1/accepted/" + proposal.ID)
	default:
		fmt.Println(proposal.Message)
	}
}

func ExampleProposals_Decide() {
	ctx, id := context.Background(), "0123456789abcdef0123456789abcdef"
	proposals := client.Proposals{URL: os.Getenv("LAZARET_URL"), ReviewToken: os.Getenv("LAZARET_REVIEW_TOKEN")}
	file, err := proposals.Preview(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	// Show file.Content to the reviewer, and then decide on exactly those bytes.
	proposal, err := proposals.Decide(ctx, id, client.Decision{Choice: client.Reject, SHA256: file.SHA256, Reason: "Page 2 is not signed."})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(proposal.State)
}

func ExampleProposals_List() {
	proposals := client.Proposals{URL: os.Getenv("LAZARET_URL"), ReviewToken: os.Getenv("LAZARET_REVIEW_TOKEN")}
	for filter := (client.Filter{State: client.ProposalChecked}); ; {
		page, err := proposals.List(context.Background(), filter)
		if err != nil {
			log.Fatal(err)
		}
		for _, proposal := range page.Proposals {
			fmt.Println(proposal.Subject, "has", len(proposal.Pictures), "pictures")
		}
		if filter.After = page.Next; page.Next == "" {
			return
		}
	}
}
