package review

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/api/internal/pictures"
	"github.com/lazaret-sandbox/lazaret/api/internal/proposals"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// thumbnailsInList fill one row of a card, and bound what a list costs to load.
const thumbnailsInList = 6

var exceptionWords = map[verdict.Exception]string{
	"invoice-xml":               "an invoice's XML as an attachment",
	"content-credentials":       "content credentials as an attachment",
	verdict.PermissionsPassword: "a permissions password",
}

// A card shows one proposal. The card of an erased proposal has only its id.
type card struct {
	proposals.Entry
	Erased bool
	// Back is where its links and forms return to.
	Back      place
	FormToken string
	// Alert says why its form was refused, and Draft is the reason that was typed there.
	Alert, Draft string
}

func (s site) newCard(c *server.Call, here place, entry proposals.Entry) card {
	if here.Proposal == "" {
		here.Kept, here.KeptAt = entry.ID, here.positionOf(entry)
	}
	return card{Entry: entry, Back: here, FormToken: formToken(c)}
}

// Link gives the address of one of the proposal's pages or forms, from which the reviewer returns to this card.
func (c card) Link(name string) string { return c.Back.At(address(c.ID) + "/" + name) }

// History returns the address of the subject's history.
func (c card) History() string { return place{Subject: c.Subject}.URL() }

// HistoryLength gives how many proposals the subject has.
func (c card) HistoryLength() string {
	if c.Siblings >= proposals.MostSiblings {
		return fmt.Sprint(proposals.MostSiblings-1, "+")
	}
	return fmt.Sprint(c.Siblings)
}

// Waits reports whether the proposal may yet be published.
func (c card) Waits() bool { return slices.Contains(tabs[0].states, c.State) }

// Decidable reports whether the card has a form to decide.
func (c card) Decidable() bool { return c.State == verdict.Checked && !c.ChecksPaused }

// Showable reports whether the pictures and the preview would be served.
func (c card) Showable() bool { return c.Viewable() && !c.ChecksPaused }

// Verdict is the proposal's message without the words about a disarmed copy, which has a notice of its own.
func (c card) Verdict() string {
	if c.Original == nil {
		return c.Message
	}
	return strings.TrimSuffix(c.Message, " "+c.Original.Message())
}

// Exceptions describes, for a person, the policy exceptions that the file needed. It is empty if the checker
// reported one that the app does not allow.
func (c card) Exceptions() string {
	if c.Facts == nil {
		return ""
	}
	var words []string
	for _, used := range c.Facts.Exceptions {
		if !slices.Contains(c.Policy.Allow, used) {
			return ""
		}
		words = append(words, fmt.Sprintf("%s (%s)", exceptionWords[used], used))
	}
	return strings.Join(words, " and ")
}

// A picture is the image of one page.
type picture struct {
	pictures.Size
	Page int
	URL  string
	// More counts the pictures from this one on, if it is the last thumbnail and others follow.
	More int
}

// AllPictures returns the pictures of all the pages that have one.
func (c card) AllPictures() (all []picture) {
	for i, size := range c.Pictures {
		all = append(all, picture{Size: size, Page: i + 1, URL: fmt.Sprint(address(c.ID), "/pictures/", i+1)})
	}
	return all
}

// Thumbnails gives the first pictures in a list, and all on the proposal's own page.
func (c card) Thumbnails() []picture {
	all := c.AllPictures()
	if c.Back.Proposal != "" || len(all) <= thumbnailsInList {
		return all
	}
	all[thumbnailsInList-1].More = len(all) - thumbnailsInList + 1
	return all[:thumbnailsInList]
}
