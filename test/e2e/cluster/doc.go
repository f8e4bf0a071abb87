// Package cluster tests holdfast's workers and clients against the stock Temporal server on PostgreSQL.
package cluster
