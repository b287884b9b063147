//go:build unix

package main

import (
	"context"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/outbox/postgres"
)

// schools gives a child the clients of the workload's schools.
type schools interface {
	getClient(label string) (*client.Client, error)
	// getStatuses returns each school's status by label.
	getStatuses() (map[string]client.Status, error)
	Close() error
}

func openSchools(t target, options []client.Option) (schools, error) {
	if t.File != "" {
		c, err := client.Open(t.URL, t.APIKeys[""], t.File, options...)
		return singleSchool{c}, err
	}
	if len(t.APIKeys) > 1 {
		return openManagedSchools(t, options)
	}
	store, err := postgres.Open(context.Background(), t.Database)
	if err != nil {
		return nil, err
	}
	c, err := client.OpenStore(t.URL, t.APIKeys[""], failpointStore{store}, options...)
	return singleSchool{c}, err
}

// singleSchool has the empty label.
type singleSchool struct{ *client.Client }

func (s singleSchool) getClient(string) (*client.Client, error) { return s.Client, nil }

func (s singleSchool) getStatuses() (map[string]client.Status, error) {
	status, err := s.Writes.Status(context.Background())
	return map[string]client.Status{"": status}, err
}

type managedSchools struct{ *client.Manager }

func openManagedSchools(t target, options []client.Option) (schools, error) {
	database, err := postgres.OpenDatabaseURL(context.Background(), t.Database)
	if err != nil {
		return nil, err
	}
	var managerOptions []client.ManagerOption
	for _, option := range options {
		managerOptions = append(managerOptions, option)
	}
	manager, err := client.NewManager(failpointDatabase{database}, func(_ context.Context, label string) (client.SchoolConfig, error) {
		return client.SchoolConfig{BaseURL: t.URL, APIKey: t.APIKeys[label]}, nil
	}, managerOptions...)
	return managedSchools{manager}, err
}

func (s managedSchools) getClient(label string) (*client.Client, error) {
	return s.Client(context.Background(), label)
}

// getStatuses opens no school, so the manager must resume a killed replica's writes by itself.
func (s managedSchools) getStatuses() (map[string]client.Status, error) {
	statuses := map[string]client.Status{}
	for school, err := range s.Statuses(context.Background()) {
		if err != nil {
			return nil, err
		}
		statuses[school.Label] = school.Status
	}
	return statuses, nil
}
