package main

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/waqargo/waqar-go/client"
)

const maxBodyBytes = 64 << 10

type service struct{ manager *client.Manager }

func newHandler(manager *client.Manager) http.Handler {
	s, mux := service{manager}, http.NewServeMux()
	mux.HandleFunc("PUT /schools/{school}/students/{id}", s.putStudent)
	mux.HandleFunc("GET /schools/{school}/students/{id}", s.getStudent)
	mux.HandleFunc("GET /schools", s.listSchools)
	return mux
}

type enrollment struct {
	State   client.State `json:"state"`
	WaqarID string       `json:"waqar_id,omitempty"`
}

// putStudent responds once the write is stored. Repeating the request stores nothing new.
func (s service) putStudent(w http.ResponseWriter, r *http.Request) {
	var student client.NewStudent
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes)).Decode(&student); err != nil {
		http.Error(w, "the body must be a student in JSON: "+err.Error(), http.StatusBadRequest)
		return
	}
	c, err := s.manager.Client(r.Context(), r.PathValue("school"))
	if err != nil {
		writeError(w, err)
		return
	}
	receipt, err := c.Students.EnqueueCreate(r.Context(), "sis:"+r.PathValue("id"), student)
	if err != nil {
		writeError(w, err)
		return
	}
	writeJSON(w, http.StatusAccepted, enrollment{receipt.State, receipt.ID})
}

func (s service) getStudent(w http.ResponseWriter, r *http.Request) {
	c, err := s.manager.Client(r.Context(), r.PathValue("school"))
	if err != nil {
		writeError(w, err)
		return
	}
	receipt, err := c.Writes.Get(r.Context(), "sis:"+r.PathValue("id"))
	if err != nil {
		writeError(w, err)
		return
	}
	writeJSON(w, http.StatusOK, enrollment{receipt.State, receipt.ID})
}

type schoolRow struct {
	Label         string `json:"label"`
	NeedsOperator bool   `json:"needs_operator"`
	Pending       int    `json:"pending"`
	Delivered     int    `json:"delivered"`
}

// listSchools lists the schools that need an operator first.
func (s service) listSchools(w http.ResponseWriter, r *http.Request) {
	rows := []schoolRow{}
	for school, err := range s.manager.Statuses(r.Context()) {
		if err != nil {
			writeError(w, err)
			return
		}
		rows = append(rows, schoolRow{school.Label, school.NeedsPerson(), school.Status.Queued + school.Status.Sending, school.Status.Delivered})
	}
	writeJSON(w, http.StatusOK, rows)
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // it fails only if the peer has disconnected
}

func writeError(w http.ResponseWriter, err error) {
	switch {
	case errors.Is(err, client.ErrUnknownSchool):
		http.Error(w, "there is no such school", http.StatusNotFound)
	case errors.Is(err, client.ErrNoSuchRef):
		http.Error(w, "there is no such student", http.StatusNotFound)
	case errors.Is(err, client.ErrRefConflict):
		http.Error(w, err.Error(), http.StatusConflict)
	case errors.Is(err, client.ErrInvalid):
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	default: // a store's error can name a path
		http.Error(w, "the school's outbox is unavailable; repeat the request", http.StatusServiceUnavailable)
	}
}
