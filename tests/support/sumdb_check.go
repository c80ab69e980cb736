// Checks everwas's signed files with golang.org/x/mod/sumdb, which shares no code with it.
//
// Usage: sumdb_check PRIVATE_KEY_FILE VERIFIER HASHES_FILE CHECKPOINT_FILE PROOF_FILE...
package main

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func main() {
	signer := must(note.NewSigner(strings.TrimSpace(read(os.Args[1]))))
	verifiers := note.VerifierList(must(note.NewVerifier(os.Args[2])))
	commits := strings.Fields(read(os.Args[3]))

	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
		for _, index := range indexes {
			found = append(found, stored[index])
		}
		return
	})
	for n, commit := range commits {
		leaf := must(hex.DecodeString(commit))
		stored = append(stored, must(tlog.StoredHashes(int64(n), leaf, reader))...)
	}
	root := must(tlog.TreeHash(int64(len(commits)), reader))
	text := fmt.Sprintf("%s/%s\n%d\n%s\n", signer.Name(), commits[0], len(commits), root)
	if string(must(note.Sign(&note.Note{Text: text}, signer))) != read(os.Args[4]) {
		log.Fatal("the checkpoint is not the one that Go signs")
	}

	for _, file := range os.Args[5:] {
		parts := strings.SplitN(read(file), "\n\n", 4)
		head := strings.Split(must(note.Open([]byte(parts[3]), verifiers)).Text, "\n")
		lines := strings.Split(parts[2], "\n")
		var path tlog.RecordProof
		for _, line := range lines[2:] {
			path = append(path, must(tlog.ParseHash(line)))
		}
		index := must(strconv.ParseInt(strings.TrimPrefix(lines[1], "index "), 10, 64))
		size, leaf := must(strconv.ParseInt(head[1], 10, 64)), sha256.Sum256([]byte(parts[1]+"\n"))
		must(0, tlog.CheckRecord(path, size, must(tlog.ParseHash(head[2])), index, tlog.RecordHash(leaf[:])))
	}
	fmt.Println(len(os.Args[5:]), "proofs are sound")
}
