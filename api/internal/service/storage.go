package service

import (
	"cmp"
	"context"

	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/prometheus/client_golang/prometheus"
)

// storageMetrics reports a room of 0 from the moment that any app's uploads are refused as storage_full.
func storageMetrics(db *store.DB, config Config) server.Metrics {
	var largestFile int
	if config.Bucket == nil { // Files in a bucket need no room in the database.
		for _, app := range config.Apps {
			largestFile = max(largestFile, cmp.Or(app.Policy.MaxBytes, config.Checkers.MaxBytes))
		}
	}
	return func(out chan<- prometheus.Metric) {
		usage, err := db.Usage(context.Background())
		if err != nil {
			return // A missing value is better than a wrong one.
		}
		out <- server.Gauge("database_size_bytes", "Size of the database, without its write-ahead log.", float64(usage.Size), nil)
		if usage.RoomKnown {
			room := max(usage.Room-int64(largestFile), 0)
			out <- server.Gauge("upload_room_bytes", "How much more SQLite's volume can take before uploads are refused.", float64(room), nil)
		}
	}
}
