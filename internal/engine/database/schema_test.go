package database

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func schemaAt(version, upgrade string) []Schema {
	return []Schema{{Name: "runs", Version: version, Files: fstest.MapFS{
		"schema.sql":                    {Data: []byte("CREATE TABLE runs (id TEXT); INSERT INTO runs VALUES ('kept')")},
		"versioned/v0.10/manifest.json": {Data: []byte(`{"SchemaUpdateCqlFiles": ["up.sql"]}`)},
		"versioned/v0.10/up.sql":        {Data: []byte(upgrade)},
	}}}
}

// read opens the file at a version, and returns the answer to a query.
func read(t *testing.T, path string, schemas []Schema, query string) (answer string, err error) {
	db, err := Open(t.Context(), path, schemas)
	if err != nil {
		return "", err
	}
	defer func() { _ = db.Close(t.Context()) }()
	return answer, db.sql.QueryRowContext(t.Context(), query).Scan(&answer)
}

func TestUpgradeKeepsABackupAndAnOlderBinaryRefuses(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a ?#% b.db")
	older, newer := schemaAt("0.9", ""), schemaAt("0.10", "ALTER TABLE runs ADD note TEXT DEFAULT '!'")
	expect := func(path string, schemas []Schema, query, want string) {
		t.Helper()
		if got, err := read(t, path, schemas, query); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
	expect(path, older, "SELECT version FROM holdfast_schema", "0.9")
	expect(path, schemaAt("0.10", "DROP TABLE runs; nonsense"), "", "left as it was")
	expect(path, newer, "SELECT id || note FROM runs", "kept!")
	expect(path+".backup-0.9", older, "SELECT * FROM runs", "kept")
	before, _ := os.ReadFile(path)
	expect(path, older, "", "written by a newer holdfast")
	if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
		t.Error("the older binary changed the file")
	}
}
