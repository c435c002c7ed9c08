package store

import "context"

// Usage says how full the database is, in bytes.
type Usage struct {
	Size int64
	// Room is the most that [DB.Room] would accept. Only SQLite knows it, which RoomKnown says.
	Room      int64
	RoomKnown bool
}

// Usage measures the database and its volume.
func (db *DB) Usage(ctx context.Context) (Usage, error) {
	return Ask(ctx, db, func(tx *Tx) Usage {
		f := db.sqlite
		if f == nil {
			return Usage{Size: Value[int64](tx, "SELECT pg_database_size(current_database())")}
		}
		pages := Value[struct{ Size, Unused int64 }](tx,
			"SELECT page_count * page_size AS size, freelist_count * page_size AS unused FROM pragma_page_count, pragma_freelist_count, pragma_page_size")
		free := f.free()
		room := free + pages.Unused - margin
		if !f.hasReserve() {
			room -= reserveSize
		}
		if free < nearlyFull {
			room = 0
		}
		return Usage{Size: pages.Size, Room: max(room, 0), RoomKnown: true}
	})
}
