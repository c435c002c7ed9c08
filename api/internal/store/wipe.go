package store

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"time"
)

// secure_delete overwrites a row that is deleted. But when SQLite has moved a row to another page, an old copy
// can stay in the gap between the first page's cell pointers and its cells. This file clears those gaps.
// The layout of a page is in section 1.6 of https://www.sqlite.org/fileformat2.html.

// Wipe clears the remains of deleted rows from SQLite's pages. It reads every page of every b-tree, which for stored
// files is a small part of their size, and holds up no writer meanwhile. Last it empties the log, as [DB.Scrub] does.
func (db *DB) Wipe(ctx context.Context) error {
	if db.sqlite == nil {
		return nil
	}
	const batch = 64
	asked := time.Now()
	db.sqlite.scrubbing.Lock()
	defer db.sqlite.scrubbing.Unlock()
	if db.sqlite.wipedAt.After(asked) {
		return nil
	}
	began := time.Now()
	stained, err := db.findStainedPages(ctx)
	for ; len(stained) > 0 && err == nil; stained = stained[min(len(stained), batch):] {
		err = db.Update(ctx, func(tx *Tx) error {
			// Other kinds of page begin with a page number. In a database this large, its first byte could pass for a b-tree page's type.
			if Value[int](tx, "PRAGMA page_count") >= indexInterior<<24 {
				return errors.New("a database of 128 GiB or more cannot be wiped: restore it from a backup")
			}
			for _, number := range stained[:min(len(stained), batch)] {
				page := readPage(tx, number)
				if !page.isBTree() {
					return errors.New("a page has moved while the database was being wiped")
				}
				clear(page.gap())
				tx.Exec("UPDATE sqlite_dbpage SET data = $1 WHERE pgno = $2", []byte(page), number)
			}
			return nil
		})
	}
	if err == nil {
		err = db.emptyLog(ctx)
	}
	if err == nil {
		db.sqlite.wipedAt = began
	}
	return err
}

func (db *DB) findStainedPages(ctx context.Context) (stained []uint32, err error) {
	snapshot, err := db.pool.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer snapshot.Rollback() //nolint:errcheck // It has changed nothing.
	tx := &Tx{ctx: ctx, link: plainLink{snapshot}}
	for waiting := All[uint32](tx, "SELECT rootpage FROM sqlite_schema WHERE rootpage > 1"); len(waiting) > 0; waiting = waiting[1:] {
		page := readPage(tx, waiting[0])
		if !page.isBTree() {
			return nil, errors.Join(tx.err, errors.New("a page of the database cannot be read"))
		}
		if waiting = append(waiting, page.children()...); len(bytes.Trim(page.gap(), "\x00")) > 0 {
			stained = append(stained, waiting[0])
		}
	}
	return stained, tx.err
}

type page []byte

func readPage(tx *Tx, number uint32) page {
	return Value[[]byte](tx, "SELECT data FROM sqlite_dbpage WHERE pgno = $1", number)
}

const indexInterior, tableInterior, indexLeaf, tableLeaf = 2, 5, 10, 13

func (p page) isBTree() bool {
	return len(p) > 0 && (p.isInterior() || p[0] == indexLeaf || p[0] == tableLeaf) && p.pointersEnd() <= p.number(5) && p.number(5) <= len(p)
}

func (p page) isInterior() bool  { return p[0] == indexInterior || p[0] == tableInterior }
func (p page) number(at int) int { return int(binary.BigEndian.Uint16(p[at:])) }
func (p page) gap() []byte       { return p[p.pointersEnd():p.number(5)] }

func (p page) pointersEnd() int {
	if p.isInterior() {
		return 12 + 2*p.number(3)
	}
	return 8 + 2*p.number(3)
}

func (p page) children() (numbers []uint32) {
	if !p.isInterior() {
		return nil
	}
	for at := 12; at < p.pointersEnd(); at += 2 {
		numbers = append(numbers, binary.BigEndian.Uint32(p[p.number(at):]))
	}
	return append(numbers, binary.BigEndian.Uint32(p[8:]))
}
